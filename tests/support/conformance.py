"""Runs conformance trials against our library."""

import os

from nnapi_shim.client import Library, OperationCode
from nnapi_shim.conformance.runner import Verdict
from nnapi_shim.conformance.workers import run_trials

REFERENCE_ONLY = {
    OperationCode.AXIS_ALIGNED_BBOX_TRANSFORM,
    OperationCode.BOX_WITH_NMS_LIMIT,
    OperationCode.GENERATE_PROPOSALS,
    OperationCode.HEATMAP_MAX_KEYPOINT,
    OperationCode.LSH_PROJECTION,
    OperationCode.RANDOM_MULTINOMIAL,
    OperationCode.ROI_ALIGN,
    OperationCode.ROI_POOLING,
}


def assert_all_pass(results):
    faults = [
        f"{trial.case.name} ({trial.mode}): {outcome.reason}"
        for trial, outcome in results
        if outcome.verdict is not Verdict.PASSED
    ]
    assert not faults, "\n".join([f"{len(faults)} did not pass", *faults[:20]])


def in_workers(chosen, device=None):
    return run_trials(chosen, Library().path, device, len(os.sched_getaffinity(0)))
