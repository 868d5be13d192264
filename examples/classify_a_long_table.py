"""Classify recordings from a table with one row for each time step."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_score

from cauker.data.labelled import read_labelled
from cauker.models import CauKerClassifier

# A made-up log of 30 pumps, of which the worn ones rattle.
random, seconds, logs = np.random.default_rng(0), np.arange(200), []
for pump in range(30):
    rattle = pump % 2 * np.sin(1.3 * seconds + 6 * random.random())
    columns = {
        "pump": f"P{pump}",
        "second": seconds,
        "kelvin": 310 + 0.1 * random.normal(size=200).cumsum(),
        "volts": 1e-3 * (random.normal(size=200) + rattle),
        "state": "worn" if pump % 2 else "sound",
    }
    logs.append(pd.DataFrame(columns))

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "pumps.csv")
    pd.concat(logs).to_csv(path, index=False)
    X, y = read_labelled(path, id="pump", time="second", label="state")  # X is (30, 2, 200)

print(f"Accuracy: {cross_val_score(CauKerClassifier(), X, y, cv=3).mean():.0%}")
