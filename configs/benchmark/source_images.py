# The labelled images of the source domain, for the comparators that train on them.
source = dict(
    type="CocoDataset",
    data_root="data/lsp",
    ann_file="train.json",
    data_prefix=dict(img="images/"),
    metainfo=None,
    pipeline=None,
)
