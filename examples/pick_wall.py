"""Picks until nothing pickable is left. Needs rclpy alone; run it beside harvest.launch.py.

`move_arm` is the part to replace with your planner. As it stands, it sends the two poses on
`arm/path` and waits for `arm/picked` to say whether the fruit came off.
"""

import time

import rclpy
from geometry_msgs.msg import PoseArray
from orchard_perception.srv import NextPick, ReportPick
from rclpy.task import Future
from std_msgs.msg import Bool

IDLE_LIMIT_S = 5.0  # taking one fruit can uncover the next, so look again before giving up
TIMEOUT_S = 20.0


def main():
    rclpy.init()
    node = rclpy.create_node("pick_wall")
    next_pick = node.create_client(NextPick, "next_pick")
    report_pick = node.create_client(ReportPick, "report_pick")
    path = node.create_publisher(PoseArray, "arm/path", 1)
    answer = Future()
    node.create_subscription(Bool, "arm/picked", lambda picked: answer.set_result(picked.data), 1)

    def wait_for(future):
        rclpy.spin_until_future_complete(node, future, timeout_sec=TIMEOUT_S)
        return future.result()

    def call(client, request):
        client.wait_for_service()
        return wait_for(client.call_async(request))

    def move_arm(header, approach):
        nonlocal answer
        answer = Future()
        path.publish(PoseArray(header=header, poses=[approach.pregrasp, approach.grasp]))
        return {True: "picked", False: "missed", None: "unreachable"}[wait_for(answer)]

    # DDS drops what is sent before the other side is discovered, and that fruit would be lost.
    while not (path.get_subscription_count() and node.count_publishers("arm/picked")):
        node.get_logger().info("waiting for an arm on arm/path and arm/picked", once=True)
        time.sleep(0.1)

    busy_at = time.monotonic()
    while time.monotonic() - busy_at < IDLE_LIMIT_S:
        reply = call(next_pick, NextPick.Request())
        if reply and reply.pick:
            (pick,) = reply.pick
            outcome = move_arm(reply.header, pick.approach[0])
            call(report_pick, ReportPick.Request(id=pick.fruit.id, outcome=outcome))
            print(f"fruit {pick.fruit.id}: {outcome}", flush=True)
        else:
            time.sleep(0.2)
        # Stale input is not an empty wall: keep waiting for the camera.
        if not reply or reply.status != reply.NOTHING_TO_PICK:
            busy_at = time.monotonic()
    print(f"done; left: {reply.message}")
    rclpy.shutdown()


if __name__ == "__main__":
    main()
