"""OpenSim scales Pose2Sim's model to each TRC file of `rig predict`, and fits it to every frame.

It needs `opensim` and numpy alone, so it runs under a Python that OpenSim has a build for. The TRC
files are not edited. In Pose2Sim's setup files, only the paths and the time range are set.
"""

import argparse
import contextlib
import json
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import opensim


def configured(template: Path, **values: object) -> str:
    """A copy of a setup file, in the current folder, with each element of these names set."""
    tree = ElementTree.parse(template)
    for name, value in values.items():
        for element in tree.iter(name):
            element.text = str(value)
    tree.write(template.name)
    return template.name


def read_trc(path: Path) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The times, the markers' names and their (T, M, 3) metres, as OpenSim reads them."""
    table = opensim.TimeSeriesTableVec3(str(path))
    times = np.array(table.getIndependentColumn())
    flat = table.flatten()  # its matrix lives only as long as it does
    points = flat.getMatrix().to_numpy().reshape(len(times), -1, 3)
    return times, list(table.getColumnLabels()), points


def measured(trc: Path, shape: tuple[int, ...]) -> np.ndarray:
    """(T, M) whether poses3d.json has each marker of a TRC file, so that it was not filled in."""
    person, found = int(trc.stem.rpartition("_")[2]), np.zeros(shape, bool)
    frames = json.loads(trc.with_name("poses3d.json").read_text())["frames"]
    own = {f["frame"]: p["xyz"] for f in frames for p in f["people"] if p["id"] == person}
    for number, joints in own.items():
        found[number - min(own), : len(joints)] = [x is not None for x, _, _ in joints]
    return found


def scale(trc: Path, setup: Path, name: str, span: str) -> dict[str, float]:
    """Write `scaled.osim`. Returns the factor of each body that the setup measures."""
    model = opensim.Model(str(setup / "Model_Pose2Sim_simple.osim"))
    model.set_MarkerSet(opensim.MarkerSet(str(setup / f"Markers_{name}.xml")))
    model.printToXML("generic.osim")
    scaling = configured(
        setup / f"Scaling_Setup_Pose2Sim_{name}.xml",
        model_file="generic.osim",
        marker_file=trc.name,
        time_range=span,
        output_model_file="scaled.osim",
        output_scale_file="factors.xml",
    )
    opensim.ScaleTool(scaling).run()  # it returns False, since Pose2Sim's setup places no markers
    if not Path("scaled.osim").exists():
        raise SystemExit(f"OpenSim could not scale the model to {trc}.")
    factors = {
        str(each.findtext("segment")): float(str(each.findtext("scales")).split()[0])
        for each in ElementTree.parse("factors.xml").iter("Scale")
    }
    parts = "pelvis", "torso", "femur_r", "tibia_r", "calcn_r", "humerus_r", "ulna_r"
    return {part: factors[part] for part in parts}


def fit(trc: Path, setup: Path, name: str) -> list[object]:
    """One row of the table."""
    Path(trc.name).write_bytes(trc.read_bytes())
    times, names, points = read_trc(trc)
    span = f"{times[0]} {times[-1]}"
    factors = scale(trc, setup, name, span)
    kinematics = configured(
        setup / f"IK_Setup_Pose2Sim_{name}.xml",
        model_file="scaled.osim",
        marker_file=trc.name,
        time_range=span,
        output_motion_file="angles.mot",
        report_marker_locations="true",
    )
    if not opensim.InverseKinematicsTool(kinematics).run():
        raise SystemExit(f"OpenSim could not fit the model to {trc}.")
    table = opensim.TimeSeriesTable(str(next(Path().glob("*model_marker_locations.sto"))))
    used = [names.index(label[:-3]) for label in table.getColumnLabels()[::3]]
    fitted = table.getMatrix().to_numpy().reshape(len(times), -1, 3)
    off = 1000 * np.linalg.norm(fitted - points[:, used], axis=-1)
    seen = measured(trc, points.shape[:2])[:, used]
    errors = (np.sqrt(np.ma.array(off**2, mask=mask).mean(1)) for mask in (np.isnan(off), ~seen))
    return [
        trc.stem,
        len(times),
        len(used),
        f"{1 - seen.mean():.0%}",
        f"{sum(factor != 1 for factor in factors.values())} of {len(factors)}",
        f"{min(factors.values()):.2f} to {max(factors.values()):.2f}",
        *(f"{each.mean():.1f}" for each in errors),
    ]


def main() -> None:
    """Print a table with a row for each file."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setup", type=Path, help="Pose2Sim's OpenSim_Setup folder")
    parser.add_argument("trc", type=Path, nargs="+", help="beside their poses3d.json")
    parser.add_argument("--markers", default="Body25", help="the marker set, such as Halpe26")
    args = parser.parse_args()
    setup, files = args.setup.resolve(), [path.resolve() for path in args.trc]
    opensim.Logger.removeFileSink()
    opensim.Logger.setLevelString("error")
    head = ["File", "Frames", "Markers", "In gaps", "Segments scaled", "By"]
    head += ["RMS error (mm)", "Without the gaps (mm)"]
    print(f"| {' | '.join(head)} |\n|{' --- |' * len(head)}")
    for trc in files:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            print(f"| {' | '.join(map(str, fit(trc, setup, args.markers)))} |", flush=True)


if __name__ == "__main__":
    main()
