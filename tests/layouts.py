"""Writes rendered figures in the native layouts of the papers' data sets.

The orders here are spelled out by name from each data set's description, apart from the loaders.
Each writer returns `{image or frame: {joint name: xy}}` to check the loaders against.
"""

import itertools
import json
import pickle
from types import SimpleNamespace

import cv2
import numpy as np
from scipy.io import savemat

from mmpose_sfda.io.images import write_image
from mmpose_sfda.papers.maps.datasets.syn_animal import VERTICES
from mmpose_sfda.synthetic.bodies import HUMAN, QUADRUPED, Body, Bone
from mmpose_sfda.synthetic.render import FIELD, STUDIO, portrait
from mmpose_sfda.synthetic.scenes import crowd, photograph, ring_rig


def legs(part):
    return [f"{side}_{end}_{part}" for end in ("front", "back") for side in ("left", "right")]


EYES, SHOULDERS = ["left_eye", "right_eye"], ["left_shoulder", "right_shoulder"]
HOUND = [*EYES, *legs("hoof"), *legs("knee"), *legs("elbow")]
HORSE = [*EYES, "chin", *legs("hoof"), "hip", *legs("knee"), *SHOULDERS, *legs("elbow")]
TIGER = [*EYES, "chin", *legs("hoof"), "hip", *legs("elbow"), *SHOULDERS, *legs("knee")]
ANIMAL_POSE = [*EYES, "chin", "head", "head", *legs("elbow"), *legs("knee"), *legs("hoof")]
ANIMAL_POSE += ["withers", "withers", "tail"]
LSP = "right_ankle right_knee right_hip left_hip left_knee left_ankle right_wrist right_elbow "
LSP = (LSP + "right_shoulder left_shoulder left_elbow left_wrist head_bottom head_top").split()
SMPL = dict(mid_hip=0, right_hip=1, left_hip=2, right_knee=4, left_knee=5, right_ankle=7)
SMPL |= dict(left_ankle=8, neck=9, head_bottom=12, right_shoulder=13, left_shoulder=14, head_top=15)
SMPL |= dict(right_elbow=18, left_elbow=19, right_wrist=20, left_wrist=21)
LIMB = ["shoulder", "elbow", "wrist", "hip", "knee", "ankle"]
PANOPTIC = [
    "neck",
    "nose",
    "mid_hip",
    *(f"{side}_{part}" for side in ("left", "right") for part in LIMB),
]
FINGERS = ["thumb", "forefinger", "middle_finger", "ring_finger", "pinky_finger"]
HAND = Body.of(
    0,
    *(
        Bone(f"{finger}{n}", f"{finger}{n - 1}" if n > 1 else "wrist", offset, 8, (-10, 10))
        for number, finger in enumerate(FINGERS)
        for n, offset in enumerate([(22 * number - 44, 0, 70), *[(0, 0, 25)] * 3], start=1)
    ),
)
RHD = ["wrist", *(f"{finger}{n}" for finger in FINGERS for n in (4, 3, 2, 1))]


class Studio:
    def __init__(self, times):
        self.times = times  # how many times the tests' number of samples
        self.rng = np.random.default_rng(0)
        self.truth = {}

    def shoot(self, path, body, look, size=(160, 120)):
        image, xy = portrait(body, look, size, self.rng)
        write_image(path, image)
        self.truth[str(path)] = dict(zip(body.joints, xy))
        return self.truth[str(path)]


def rows(joints, names, third=None):
    xy = np.array([joints[name] for name in names])
    return xy if third is None else np.c_[xy, np.full(len(xy), third)]


def dump(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, default=np.ndarray.tolist))


def save_mat(path, **variables):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, variables)


def syn_animal(root, studio):
    for species, names in dict(hound=HOUND, sheep=HOUND, horse=HORSE, tiger=HORSE).items():
        for number in range(5 * studio.times):
            stem = root / f"synthetic_animal/{species}_combineds5r5_texture/{number:04d}_{species}"
            joints = studio.shoot(stem.with_name(f"{stem.name}_img.png"), QUADRUPED, STUDIO)
            mesh = np.resize(rows(joints, joints, 0), (3299, 3))  # all of it marked occluded
            mesh[VERTICES[species]] = rows(joints, names, 0)
            np.save(f"{stem}_kpts.npy", mesh)


def animal_pose(root, studio):
    images, annotations = {}, []
    for number in range(15 * studio.times):
        images[str(number)] = f"{number}.jpg"
        joints = studio.shoot(root / f"animal-pose/images/{number}.jpg", QUADRUPED, FIELD)
        points, whole = rows(joints, ANIMAL_POSE, 1), rows(joints, joints)
        box = np.r_[whole.min(0), whole.max(0)]
        annotations.append(
            dict(image_id=number, bbox=box, keypoints=points, category_id=number % 3 + 1)
        )
    dump(root / "animal-pose/keypoints.json", dict(images=images, annotations=annotations))


def tigdog(root, studio):
    folder = root / "behaviorDiscovery2.0"
    for species, names in dict(horse=HORSE, tiger=TIGER).items():
        ranges = [(shot, 2 * shot - 1, 2 * shot) for shot in range(1, 7 * studio.times + 1)]
        save_mat(folder / f"ranges/{species}/ranges.mat", ranges=np.array(ranges, np.uint16))
        for shot, first, last in ranges[1:]:  # the first shot has no landmarks
            cells = np.empty((2, 1), object)
            for frame in (first, last):
                joints = studio.shoot(folder / f"{species}/{frame:08d}.jpg", QUADRUPED, FIELD)
                xy = rows(joints, [*names, "withers"])
                cells[frame - first, 0] = dict(positions=xy, present=np.ones((19, 1), np.uint8))
            save_mat(folder / f"landmarks/{species}/{shot}.mat", landmarks=cells)


def smpl(joints):
    points = np.tile(joints["mid_hip"], (24, 1))
    points[list(SMPL.values())] = rows(joints, SMPL)
    return points


def surreal(root, studio):
    for split in ("train", "test"):
        video = root / f"surreal/cmu/{split}/run0/01_01/01_01_c0001.mp4"
        video.parent.mkdir(parents=True)
        writer = cv2.VideoWriter(str(video), cv2.VideoWriter_fourcc(*"mp4v"), 30, (320, 240))
        poses = []
        for frame in range(41):
            image, xy = portrait(HUMAN, STUDIO, (320, 240), studio.rng, yaw=180)
            writer.write(image)
            studio.truth[str(video), frame] = dict(zip(HUMAN.joints, xy), image=image)
            poses.append(smpl(studio.truth[str(video), frame]) + 400 * (frame == 40))  # it leaves
        writer.release()
        save_mat(video.with_name("01_01_c0001_info.mat"), joints2D=np.array(poses).T)
        for number, end in itertools.product(range(2, studio.times + 1), (".mp4", "_info.mat")):
            video.with_name(f"01_01_c{number:04d}{end}").hardlink_to(
                video.with_name(f"01_01_c0001{end}")
            )


def surreal_preprocessed(root, studio):
    for split in ("train", "test"):
        for run in range(3):
            folder = root / f"surreal/{split}/run{run}"
            samples = [
                dict(name=name, keypoint2d=smpl(studio.shoot(folder / name, HUMAN, STUDIO)))
                for name in ("a/0.jpg", "a/1.jpg")
            ]
            dump(folder.with_suffix(".json"), samples)


def lsp(root, studio):
    people = [
        rows(studio.shoot(root / f"lsp/images/im{n:04d}.jpg", HUMAN, FIELD, (90, 150)), LSP, 0)
        for n in range(1, 6 * studio.times + 1)
    ]
    joints = np.array(people) + np.array([1, 1, 0])
    joints[0, 0, 2] = 1  # occluded
    save_mat(root / "lsp/joints.mat", joints=joints.T)


def rhd(root, studio):
    for part in ("training", "evaluation"):
        folder, annotations = root / "RHD_published_v2" / part, {}
        for number in range(6 * studio.times):
            joints = studio.shoot(folder / f"color/{number:05d}.png", HAND, STUDIO, (320, 320))
            hand, hidden = rows(joints, RHD, 1), np.tile([-90.0, -90, 0], (21, 1))
            clasped = hidden.copy()  # a hidden hand whose box covers the other
            clasped[0, :2] = 320
            hands = [hand, hidden] if number % 2 else [hidden, hand]
            annotations[number] = dict(
                uv_vis=np.concatenate(hands if number % 6 < 5 else [hand, clasped])
            )
        (folder / f"anno_{part}.pickle").write_bytes(pickle.dumps(annotations, protocol=2))


def h3d(root, studio):
    samples = []
    for number in range(12 * studio.times):
        joints = studio.shoot(root / f"H3D_crop/p/{number}.jpg", HAND, FIELD, (128, 128))
        points = rows(joints, HAND.joints)
        samples.append(
            dict(name=f"p/{number}.jpg", keypoint2d=points, without_object=int(number % 12 < 10))
        )
    dump(root / "H3D_crop/annotation.json", samples)


def intrinsics(camera):
    (fx, fy), (cx, cy) = camera.focal.tolist(), camera.principal.tolist()
    return dict(fx=fx, fy=fy, cx=cx, cy=cy)


def panoptic(root, studio):
    rig = ring_rig(3, (192, 108), field_of_view=70)
    to_theirs = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])  # y points down
    for sequence in ("160906_band1", "160906_band4"):
        folder, cameras = root / "panoptic" / sequence, []
        poses = [crowd(HUMAN, 2, 1200, studio.rng) for _ in range(7 * studio.times)]
        for view, name in enumerate(["00_03", "00_12", "00_23"]):
            camera = rig.cameras.take(view)
            fx, fy, cx, cy = intrinsics(camera).values()
            cameras.append(
                dict(
                    name=name,
                    type="hd",
                    resolution=[192, 108],
                    K=[[fx, 0, cx], [0, fy, cy], [0, 0, 1]],
                    distCoef=[0] * 5,
                    R=camera.rotation.numpy() @ to_theirs.T,
                    t=camera.translation.numpy()[:, None] / 10,
                )
            )
            for frame, people in enumerate(poses):
                if (frame, view) != (3, 1):  # a dropped image
                    image = photograph(camera, HUMAN, people, STUDIO, studio.rng)
                    write_image(folder / f"hdImgs/{name}/{name}_{frame:08d}.jpg", image)
        dump(folder / f"calibration_{sequence}.json", dict(cameras=cameras))
        for frame, people in enumerate(poses):
            studio.truth[f"{sequence}_{frame:08d}"] = people[:, HUMAN.indices(PANOPTIC)]
            bodies = []
            for person in people[: 0 if frame == 6 else 2]:
                joints = np.c_[person[HUMAN.indices(PANOPTIC)] @ to_theirs.T / 10, np.ones(15)]
                bodies.append(dict(joints19=np.r_[joints.ravel(), np.zeros(16)]))
            dump(
                folder / f"hdPose3d_stage1_coco19/body3DScene_{frame:08d}.json", dict(bodies=bodies)
            )


def actors(folder, name, pattern, size, views, middle, studio):
    """Frames 0 to 3, of which the tests call 2 and 3 the test range."""
    rig, calibration = ring_rig(views, size), {}
    poses = [crowd(HUMAN, 2, 1200, studio.rng) for _ in range(4)]
    for view in range(views):
        camera = rig.cameras.take(view)
        calibration[view] = dict(
            intrinsics(camera),
            R=camera.rotation.numpy(),
            T=(camera.position.numpy() + middle)[:, None],
            k=[[0]] * 3,
            p=[[0]] * 2,
        )
        for frame, people in enumerate(poses):
            image = photograph(camera, HUMAN, people, STUDIO, studio.rng)
            write_image(folder / f"Camera{view}" / pattern.format(view=view, frame=frame), image)
        paths = [
            folder / f"Camera{view}" / pattern.format(view=view, frame=n)
            for n in range(4 * studio.times)
        ]
        for path in paths[4:]:
            path.hardlink_to(paths[0])
    dump(folder / f"calibration_{name}.json", calibration)
    cells = np.empty((1, 3), object)
    for frame, people in enumerate(poses):
        studio.truth[f"{name}_{frame:05d}"] = people[:, HUMAN.indices(LSP)] + middle
    for actor in range(3):
        cells[0, actor] = np.empty((4, 1), object)
        for frame in range(4):
            truth = studio.truth[f"{name}_{frame:05d}"]
            cells[0, actor][frame, 0] = truth[actor] / 1000 if actor < 2 else np.zeros((1, 0))
    save_mat(folder / "actorsGT.mat", actor3D=cells)


def write_all(root, times=1):
    studio = Studio(times)
    for write in (syn_animal, animal_pose, tigdog, surreal, lsp, rhd, h3d, panoptic):
        write(root, studio)
    surreal_preprocessed(root / "preprocessed", studio)
    campus = "campus4-c{view}-{frame:05d}.png"
    actors(root / "CampusSeq1", "campus", campus, (360, 288), 3, np.array([3000, 4500, 0]), studio)
    actors(root / "Shelf", "shelf", "img_{frame:06d}.png", (1032, 776), 5, np.zeros(3), studio)
    return SimpleNamespace(root=root, truth=studio.truth)
