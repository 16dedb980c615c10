# Our own recipe: the model's votes and a second opinion make the labels, a student learns them, and
# a guard judges the result. The views are mild, since hard ones lose what those labels add.
_base_ = ["votes.py"]

model = dict(
    losses=dict(consensus=dict(refiners=[dict(type="SecondOpinion")], rounds=2, corrections=True)),
    student_view=dict(
        _delete_=True, rotation=10, scale=(0.93, 1.07), shift=0.02, flip=0.5, color=0.1, cubic=True
    ),
)
# The early layers learn the new look, and the late ones would learn the labels' mistakes. So those
# stay near the source's, as do the BatchNorm statistics, and the model keeps its old domain.
default_hooks = dict(statistics=dict(samples=0), mean_teacher=dict(source_share=(0.0, 0.8)))
train_cfg = dict(labelling_share=0.55)
# In a short run, twice the steps on half the crops teach more.
train_dataloader = dict(batch_size=8)
auto_scale_lr = dict(base_batch_size=8)
