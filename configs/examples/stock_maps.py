# One of MMPose's configs under the losses of MAPS, with MMPose's own loop, loader and pipeline.
_base_ = ["mmpose::body_2d_keypoint/topdown_heatmap/coco/td-hm_res50_8xb64-210e_coco-256x192.py"]
custom_imports = dict(imports=["mmpose_sfda"])
load_from = "my_model.pth"
losses = dict(a=dict(type="ConsistencyLoss"), b=dict(type="SelfMixupLoss"), c=dict(type="SelfPacedLoss"))  # fmt: skip
model = dict(_delete_=True, type="TeacherStudent", estimator=_base_.model, losses=losses)
custom_hooks = [dict(type="MeanTeacherHook")]
optim_wrapper = dict(optimizer=dict(lr=1e-4))
train_cfg = dict(max_epochs=10)
