# RTMPose's head, codec and loss. Its own backbone learns too little from 1600 images.
_base_ = ["lsp.py"]

codec = dict(type="SimCCLabel", input_size=(128, 128), sigma=(4.0, 4.0), normalize=False)
model = dict(
    head=dict(
        type="RTMCCHead",
        in_channels=512,
        out_channels=14,
        input_size=(128, 128),
        in_featuremap_size=(4, 4),
        final_layer_kernel_size=7,
        gau_cfg=dict(
            hidden_dims=256,
            s=128,
            expansion_factor=2,
            dropout_rate=0.0,
            drop_path=0.0,
            act_fn="SiLU",
            use_rel_bias=False,
            pos_enc=False,
        ),
        loss=dict(type="KLDiscretLoss", beta=10.0, label_softmax=True),
        decoder=codec,
    ),
)
target = dict(type="GenerateTarget", encoder=codec)
train_dataloader = dict(dataset=dict(pipeline=[*_base_.augment, target, _base_.pack]))
train_cfg = dict(by_epoch=False, max_iters=700)
