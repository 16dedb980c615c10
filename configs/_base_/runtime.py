# What every run shares: the loop, hooks and logging.
default_scope = "mmpose"
custom_imports = dict(imports=["mmpose_sfda"])

train_cfg = dict(type="SeededTrainLoop", max_iters=7500, val_interval=500)
randomness = dict(seed=0)
auto_scale_lr = dict(base_batch_size=32)

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="AtomicCheckpointHook", by_epoch=False, interval=500, max_keep_ckpts=2),
    visualization=dict(type="NativeVisualizationHook", enable=False),
    badcase=dict(
        type="NativeBadCaseHook",
        enable=False,
        out_dir="badcase",
        metric_type="accuracy",
        metric=dict(type="PCKAccuracy", thr=0.0625),
        badcase_thr=0.5,
    ),
)
env_cfg = dict(
    cudnn_benchmark=True, mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict(backend="nccl")
)
visualizer = dict(
    type="PoseLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer"
)
log_processor = dict(type="LogProcessor", window_size=50, by_epoch=False, num_digits=6)
