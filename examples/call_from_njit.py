"""A simulation in numba whose inner loop calls a PyTorch model, with no Python in between.

Each of many pendulums is pushed by a small network at every time step.
"""

import numba
import numpy as np
import torch

import torchsmelt

STEPS, SECONDS_PER_STEP = 200, 0.01

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
# The simulation brings its own threads, so the program needs none.
controller = torchsmelt.compile(torch.export.export(model, (torch.zeros(2),)), threads=1).jitted


@numba.njit(parallel=True)
def final_angles(first_angles):
    angles = np.empty_like(first_angles)
    for pendulum in numba.prange(len(first_angles)):
        state = np.zeros(2, np.float32)
        state[0] = first_angles[pendulum]
        for _ in range(STEPS):
            torque = controller(state)[0]
            state[1] += (torque - np.sin(state[0])) * SECONDS_PER_STEP
            state[0] += state[1] * SECONDS_PER_STEP
        angles[pendulum] = state[0]
    return angles


@torch.no_grad()
def final_angles_in_eager(angles):
    speeds = torch.zeros_like(angles)
    for _ in range(STEPS):
        torques = model(torch.stack([angles, speeds], dim=1))[:, 0]
        speeds = speeds + (torques - angles.sin()) * SECONDS_PER_STEP
        angles = angles + speeds * SECONDS_PER_STEP
    return angles


if __name__ == "__main__":
    starts = np.linspace(-1, 1, 1000, dtype=np.float32)
    ends = final_angles(starts)
    np.testing.assert_allclose(ends, final_angles_in_eager(torch.tensor(starts)), atol=1e-4)
    print(f"{len(starts) * STEPS} calls; the last pendulum ends at {ends[-1]:.3f} radians")
