"""A hook that keeps its own state in checkpoints."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

# Format version 1 kept the hooks' states in the message hub, under these names.
_VERSION_1 = dict(labels=("selection", "rounds"), statistics=("statistics",), guard=("guard",))


def hook_states(checkpoint: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The state of each hook in a checkpoint of any format version, by its `state_name`."""
    if "hooks" not in checkpoint:
        hub = checkpoint.get("message_hub", {}).get("runtime_info", {})
        states = {
            name: {key: hub.pop(key) for key in keys if key in hub}
            for name, keys in _VERSION_1.items()
        }
        states["guard"] = states["guard"].get("guard", {})
        checkpoint["hooks"] = {name: state for name, state in states.items() if state}
    return checkpoint["hooks"]


class StatefulHook(Hook):
    """Saves `state_dict()` in every checkpoint, and gets it back when the run is resumed."""

    state_name = ""  # its key in the checkpoint; with none, it saves nothing

    def state_dict(self) -> dict[str, Any]:
        """Tensors, numbers, text, and lists and dicts of those."""
        raise NotImplementedError

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up what `state_dict` gave."""
        raise NotImplementedError

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if self.state_name:
            checkpoint.setdefault("hooks", {})[self.state_name] = self.state_dict()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if runner._resume and (state := hook_states(checkpoint).get(self.state_name)):
            self.load_state_dict(state)
