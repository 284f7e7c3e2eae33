"""Label Parquet rows on a Dask cluster: python score_with_dask.py MODEL.pb ROWS OUT [SCHEDULER]

Without a scheduler's address, the cluster is this machine, with a process for each core.
"""

import sys

import dask.dataframe as dd
from dask.distributed import Client

import mtl


def labelled(rows, model):
    return rows.assign(predicted_label=model.predict(rows)).astype({"predicted_label": "string"})


if __name__ == "__main__":
    export, source, out, *scheduler = sys.argv[1:]
    local = {} if scheduler else {"threads_per_worker": 1, "dashboard_address": None}
    with Client(*scheduler, **local) as client:
        model = client.scatter(mtl.load(export), broadcast=True)
        rows = dd.read_parquet(source)
        columns = rows.dtypes.to_dict() | {"predicted_label": "string"}
        rows.map_partitions(labelled, model, meta=columns).to_parquet(out)
