"""Rendered recordings in the files that users bring. Projection here is OpenCV's, not ours."""

import json
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from mmpose_sfda.skeletons.humans import OPENPOSE18
from mmpose_sfda.synthetic.bodies import HUMAN
from mmpose_sfda.synthetic.scenes import ring_rig

SIZE = (640, 480)
MATRIX = np.array([[600.0, 0, 322], [0, 600, 238], [0, 0, 1]])
DISTORTION = np.array([-0.2, 0.05, 0.001, -0.002, 0.0])


@dataclass
class Stage:
    """Cameras as (rotation, translation) in millimetres, and (F, N, K, 3) joints."""

    cameras: list
    joints: np.ndarray

    def scaled(self, factor):
        return Stage([(r, t * factor) for r, t in self.cameras], self.joints * factor)

    def changed(self, change, views=None):
        listed = enumerate(self.cameras)
        return replace(
            self, cameras=[change(*c) if views is None or n in views else c for n, c in listed]
        )

    def detections(self, seed=0):
        """For each camera and frame, shuffled (P, K, 3) poses with noise, misses and outliers."""
        rng, views = np.random.default_rng(seed), []
        for rotation, translation in self.cameras:
            turn = cv2.Rodrigues(rotation)[0]
            xy = cv2.projectPoints(
                self.joints.reshape(-1, 3), turn, translation, MATRIX, DISTORTION
            )[0]
            xy = xy.reshape(*self.joints.shape[:-1], 2)
            xy += rng.normal(0, 0.5, xy.shape) + 60 * (rng.random((*xy.shape[:-1], 1)) < 0.02)
            poses = np.concatenate([xy, np.full((*xy.shape[:-1], 1), 0.9)], axis=-1)
            poses *= rng.random((*xy.shape[:-1], 1)) > 0.03
            views.append([rng.permutation(frame) for frame in poses])
        return views

    def write_toml(self, path, per_unit=1000):
        """As Pose2Sim does."""
        sections = [
            f'[cam_0{n + 1}]\nname = "cam_0{n + 1}"\nsize = {list(SIZE)}\n'
            f"matrix = {MATRIX.tolist()}\ndistortions = {DISTORTION[:4].tolist()}\n"
            f"rotation = {cv2.Rodrigues(r)[0].ravel().tolist()}\n"
            f"translation = {(t / per_unit).tolist()}\nfisheye = false\n"
            for n, (r, t) in enumerate(self.cameras)
        ]
        path.write_text("\n".join([*sections, "[metadata]\nerror = 0.0\n"]))
        return path


def stage(views=4, frames=60, people=2):
    """People who walk in circles and swing their limbs."""
    rng, rig = np.random.default_rng(0), ring_rig(views, SIZE).cameras
    names = ["head_top" if n.endswith(("eye", "ear")) else n for n in OPENPOSE18.keypoints]
    first, second = HUMAN.poses(2 * people, rng)[:, HUMAN.indices(names)].reshape(2, people, -1, 3)
    time = np.arange(frames)[:, None]
    angle = time / 25 + np.arange(people) * 2 * np.pi / people
    places = 900 * np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=-1)
    joints = first + (second - first) * np.sin(time / 9)[..., None, None] ** 2 + places[:, :, None]
    # Unevenly placed: in a regular ring, some faults give a true rig, turned or mirrored.
    shifts = rig.translation.double().numpy() + rng.uniform(-500, 500, (views, 3)) * (1, 1, 2)
    arrays = zip(rig.rotation.double().numpy(), shifts)
    return Stage(list(arrays), joints)


def write_openpose(folder, views):
    for view, frames in enumerate(views):
        own = folder / f"cam{view + 1}_json"
        own.mkdir(parents=True)
        for number, poses in enumerate(frames):
            people = [dict(pose_keypoints_2d=pose.ravel().tolist()) for pose in poses]
            text = json.dumps(dict(version=1.3, people=people))
            (own / f"cam{view + 1}_{number:012d}_keypoints.json").write_text(text)
    return folder


def read_poses3d(folder):
    """The file, and its (F, N, K, 3) joints in the order of the ids."""
    contents = json.loads((folder / "poses3d.json").read_text())
    joints = [[person["xyz"] for person in frame["people"]] for frame in contents["frames"]]
    return contents, np.array(joints, float)


def write_mmpose(folder, views, names):
    """As MMPose's demo saves a video's poses."""
    folder.mkdir(parents=True)
    meta = dict(keypoint_id2name=dict(enumerate(names)), skeleton_links=[])
    for view, frames in enumerate(views):
        listed = [
            dict(
                frame_id=number + 1,
                instances=[
                    dict(keypoints=p[:, :2].tolist(), keypoint_scores=p[:, 2].tolist())
                    for p in poses
                ],
            )
            for number, poses in enumerate(frames)
        ]
        text = json.dumps(dict(meta_info=meta, instance_info=listed))
        (folder / f"results_cam{view + 1}.json").write_text(text)
    return folder


def write_deeplabcut(path, frames, names):
    """A multi-animal table of the (P, K, 3) poses in `frames`, a dict by frame number."""
    count = max(map(len, frames.values()))
    columns = list(product(["model"], range(count), names, ["x", "y", "likelihood"]))
    rows = list(zip(["scorer", "individuals", "bodyparts", "coords"], *columns))
    rows += [[n, *poses.ravel()] for n, poses in frames.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    path.write_text(text.replace("nan", ""), encoding="utf-8")
    return path


def human_joints(names, count, rng):
    """(count, K, 3) generated people. A keypoint that the generator lacks lies near one it has."""
    nearest = dict(eye="nose", ear="nose", toe="{}_ankle", heel="{}_ankle", head="head_top")
    nearest |= dict(neck="neck", hip="mid_hip")
    known = [
        name if name in HUMAN.joints else nearest[name.split("_")[-1]].format(name.split("_")[0])
        for name in names
    ]
    joints = HUMAN.poses(count, rng)[:, HUMAN.indices(known)]
    return joints + rng.normal(0, 25, joints.shape)


def human_poses(names, count, rng):
    """(count, K, 3) x, y and score of generated people, seen from the side."""
    joints = human_joints(names, count, rng)
    return np.dstack([joints[..., ::2] / 5 + 300, np.full(joints.shape[:2], 0.8)])
