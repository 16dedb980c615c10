import numpy as np
from scipy.ndimage import map_coordinates

from mmpose_sfda.geometry.clocks import Clock
from mmpose_sfda.io.calibration import read_calibration
from mmpose_sfda.multiview.recorded import Recorded
from mmpose_sfda.multiview.synchronisation import agreement
from tests import rigs


def test_costs_between_columns_are_those_of_scipys_spline():
    rng = np.random.default_rng(0)
    costs, columns = 0.1 * rng.normal(size=(200, 9)), rng.uniform(-2, 10, 200)
    squares = map_coordinates(np.exp(2 * costs), [range(200), columns], order=3, mode="nearest")
    np.testing.assert_allclose(
        agreement.interpolated(costs)(columns), np.log(squares) / 2, atol=1e-6
    )


def test_a_search_too_wide_for_one_pose_at_a_time_gives_the_same_costs(tmp_path, monkeypatch):
    stage = rigs.stage(views=2, frames=12, people=1)
    stage.write_toml(tmp_path / "rig.toml")
    cameras = read_calibration(tmp_path / "rig.toml").rig.cameras
    poses = np.array(stage.detections(), np.float32)
    recorded = Recorded([np.arange(12)] * 2, lambda v, some: list(poses[v, some]), poses.shape[-2])
    own = agreement.Agreement(agreement.Sight(recorded, cameras), 1, {0: Clock()})
    frames, moments = np.arange(3), np.tile(np.arange(12), (3, 1))
    whole = own.costs(frames, moments)
    monkeypatch.setattr(agreement, "_KEYPOINTS_AT_ONCE", 50)
    assert np.isfinite(whole).all()
    np.testing.assert_allclose(own.costs(frames, moments), whole, rtol=1e-5)
