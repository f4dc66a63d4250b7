import pandas as pd

from stanward.frames import to_bytes
from stanward_core.tables import read_table


def test_pandas_durations_become_days_and_the_frame_is_left_as_it_was():
    frame = pd.DataFrame({"patient": ["A", "A", "B"], "since": pd.to_timedelta([0, 36, 720], unit="h")})
    assert read_table(to_bytes(frame)).numbers("since").tolist() == [0, 1.5, 30]
    assert frame["since"].dtype.kind == "m"
