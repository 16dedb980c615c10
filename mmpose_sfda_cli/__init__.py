"""The `mmpose-sfda` command. It lies outside `mmpose_sfda`, so that `--help` needs no torch."""
