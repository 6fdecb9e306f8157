"""Filtering, tracking and robotics."""

from functools import partial
from importlib import import_module
from itertools import count

import numpy as np
from cases import cases_of
from numpy.random import rand, randn

case = cases_of("filterpy")
# Position and velocity on two axes, of which the positions are measured.
MOTION = np.kron(np.eye(2), [[1.0, 1.0], [0.0, 1.0]])
SENSOR = np.kron(np.eye(2), [[1.0, 0.0]])


def move(state, dt):
    return MOTION @ state


def measure(state):
    return state[[0, 2]]


def tracker(kalman):
    tracker = kalman.KalmanFilter(dim_x=4, dim_z=2)
    tracker.F, tracker.H = MOTION, SENSOR
    tracker.Q *= 0.01
    return tracker


@case("filterpy.kalman.kalman_filter:KalmanFilter.predict", calls=1000)
def kalman_predict(kalman):
    """The usual tracker in the plane: 4 states, 2 measurements."""
    track = tracker(kalman)
    for step in count():
        yield partial(track.predict)
        track.update(step + randn(2))


@case("filterpy.kalman.kalman_filter:KalmanFilter.update", calls=1000)
def kalman_update(kalman):
    """The usual tracker in the plane: 4 states, 2 measurements."""
    track = tracker(kalman)
    for step in count():
        track.predict()
        yield partial(track.update, step + randn(2))


@case("filterpy.kalman.UKF:UnscentedKalmanFilter.predict", calls=300)
def unscented_predict(ukf):
    """The usual tracker in the plane: 4 states, 2 measurements, 9 sigma points."""
    points = import_module("filterpy.kalman").MerweScaledSigmaPoints(4, 0.1, 2.0, -1)
    track = ukf.UnscentedKalmanFilter(4, 2, 1.0, measure, move, points)
    track.x, track.P = randn(4), np.eye(4) + 0.1
    for step in count():
        yield partial(track.predict)
        track.update(step + randn(2))


@case("filterpy.kalman.ensemble_kalman_filter:EnsembleKalmanFilter.update", calls=150)
def ensemble_update(enkf):
    """tests/test_enkf.py: 4 states, 2 measurements, 30 members."""
    track = enkf.EnsembleKalmanFilter(np.zeros(4), 100 * np.eye(4), 2, 1.0, 30, measure, move)
    for step in count():
        track.predict()
        yield partial(track.update, step + randn(2))


@case("filterpy.monte_carlo.resampling:systematic_resample", calls=30)
def resample(resampling):
    """Our choice of a usual particle filter: 5,000 particles."""
    while True:
        yield partial(resampling.systematic_resample, np.random.dirichlet(np.ones(5000)))


case = cases_of("ahrs")
GRAVITY = np.array([0.0, 0.0, 9.81])


def attitudes(update):
    """Feeds a filter the gyroscope and accelerometer of a device that is nearly at rest."""
    attitude = np.array([1.0, 0.0, 0.0, 0.0])
    while True:
        attitude = np.array((yield partial(update, attitude, randn(3), randn(3) + GRAVITY)))


@case("ahrs.filters.madgwick:Madgwick.updateIMU", calls=500)
def madgwick(filters):
    """One sample of three axes for each call, which is the only size."""
    return attitudes(filters.Madgwick().updateIMU)


@case("ahrs.filters.ekf:EKF.update", calls=200)
def attitude_ekf(filters):
    """One sample of three axes for each call, which is the only size."""
    return attitudes(filters.EKF(magnetic_ref=60.0).update)


case = cases_of("PythonRobotics")
LANDMARKS = np.array([[10.0, -2.0], [15.0, 10.0], [3.0, 15.0], [-5.0, 20.0]])


@case("Localization.extended_kalman_filter.extended_kalman_filter:ekf_estimation", calls=500)
def ekf_localisation(ekf):
    """The script's own run: 4 states, 500 steps."""
    true, reckoned, state, covariance = *np.zeros((3, 4, 1)), np.eye(4)
    while True:
        true, seen, reckoned, control = ekf.observation(true, reckoned, ekf.calc_input())
        state, covariance = yield partial(ekf.ekf_estimation, state, covariance, seen, control)


@case("Localization.particle_filter.particle_filter:pf_localization", calls=40)
def particle_localisation(pf):
    """The start of the script's own run: 100 particles, 4 landmarks."""
    true, reckoned = np.zeros((2, 4, 1))
    particles, weights = np.zeros((4, 100)), np.full((1, 100), 0.01)
    while True:
        true, seen, reckoned, control = pf.observation(true, reckoned, pf.calc_input(), LANDMARKS)
        *_, particles, weights = yield partial(
            pf.pf_localization, particles, weights, seen, control
        )


@case("SLAM.EKFSLAM.ekf_slam:ekf_slam", calls=150, varying=True)
def ekf_slam(slam):
    """The start of the script's own run: the state grows as 4 landmarks come into range."""
    true, reckoned, state, covariance = *np.zeros((3, 3, 1)), np.eye(3)
    while True:
        true, seen, reckoned, control = slam.observation(
            true, reckoned, slam.calc_input(), LANDMARKS
        )
        state, covariance = yield partial(slam.ekf_slam, state, covariance, control, seen)


@case("SLAM.ICPMatching.icp_matching:nearest_neighbor_association", calls=6, checked=3)
def nearest_neighbours(icp):
    """The script's own two scans of 1,000 points."""
    while True:
        scan = 50 * rand(2, 1000)
        yield partial(icp.nearest_neighbor_association, scan, scan + randn(2, 1))


@case("PathPlanning.DynamicWindowApproach.dynamic_window_approach:calc_obstacle_cost", calls=400)
def obstacle_cost(dwa):
    """The script's own rectangular robot: paths of 31 poses among 15 obstacles."""
    config = dwa.Config()
    config.robot_type = dwa.RobotType.rectangle
    starts = rand(20, 5) * [10, 10, 3, 0, 0]
    paths = [dwa.predict_trajectory(start, rand(), rand() - 0.5, config) for start in starts]
    while True:
        for path in paths:
            yield partial(dwa.calc_obstacle_cost, path, config.ob, config)


@case("PathTracking.lqr_speed_steer_control.lqr_speed_steer_control:solve_dare", calls=60)
def riccati(lqr):
    """The script's own model: 5 states and 2 inputs, at speeds about its target."""
    while True:
        speed, a, b = 2 + rand(), np.diag([1.0, 0.0, 1.0, 0.0, 1.0]), np.zeros((5, 2))
        a[[0, 1, 2], [1, 2, 3]] = lqr.dt, speed, lqr.dt
        b[[3, 4], [0, 1]] = speed / lqr.L, lqr.dt
        yield partial(lqr.solve_dare, a, b, lqr.lqr_Q, lqr.lqr_R)
