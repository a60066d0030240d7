"""Tiny problems in the RAVEN data set's format."""

import numpy as np

from unbundle.raven.scene import BOXES


def entity(box, kind=1, size=0, colour=0):
    return f'<Entity Angle="3" Color="{colour}" Size="{size}" Type="{kind}" bbox="{list(box)}" />'


def write_problem(directory, name, panels, images=None):
    """`panels` has the entities of each panel, as XML."""
    directory.mkdir(parents=True, exist_ok=True)
    body = "".join(
        f"<Panel><Struct><Component><Layout>{panel}</Layout></Component></Struct></Panel>"
        for panel in panels
    )
    (directory / f"{name}.xml").write_text(f"<Data><Panels>{body}</Panels><Rules /></Data>")
    if images is None:
        images = np.full((16, 160, 160), 255, np.uint8)
    np.savez(directory / f"{name}.npz", image=images)


def write_squares(root, split):
    """Panels with a black square, on the left and on the right by turns."""
    images = np.full((16, 160, 160), 255, np.uint8)
    images[0::2, 60:100, 20:60] = images[1::2, 60:100, 100:140] = 0
    panels = [entity(BOXES[side], kind=2, size=3, colour=9) for side in ("left", "right")] * 8
    directory = root / "left_center_single_right_center_single"
    write_problem(directory, f"RAVEN_0_{split}", panels, images)
