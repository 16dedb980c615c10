# The default recipe with better labels, from heads on frozen DINOv2 features, and a result that
# stays near the source model. Its views are mild, since hard ones lose what those labels add.
_base_ = ["default.py"]

model = dict(
    losses=dict(consensus=dict(refiners=[dict(type="SecondOpinion")])),
    student_view=dict(
        _delete_=True, rotation=10, scale=(0.93, 1.07), shift=0.02, flip=0.5, color=0.1, cubic=True
    ),
)
# Another domain's BatchNorm statistics would make the model forget its own.
default_hooks = dict(statistics=dict(samples=0), mean_teacher=dict(source_share=0.5))
train_cfg = dict(labelling_share=0.55)
