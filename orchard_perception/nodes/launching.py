"""The plan as a description for `ros2 launch`."""

from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from orchard_perception.nodes.plan import arguments_of, plan
from orchard_perception.records.files import PACKAGE, share_directory


def describe(model: str, harvest: bool = False) -> LaunchDescription:
    """With `harvest`, `model` is the default of the argument of that name."""
    arguments = arguments_of(model, harvest)

    def nodes(context: Any) -> list[Node]:
        given = context.launch_configurations
        chosen = plan(
            given["model"] if harvest else model, {name: given[name] for name in arguments}, harvest
        )
        return [
            Node(
                package=PACKAGE,
                executable=executable,
                namespace=given["namespace"] or None,
                parameters=[chosen.parameters],
                additional_env=chosen.environment,
                output="screen",
                on_exit=_stop_all_on_failure,
            )
            for executable in chosen.executables
        ]

    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=LaunchConfiguration("namespace"),
        arguments=[
            "-d",
            str(share_directory() / "config" / "orchard.rviz"),
            "-f",
            LaunchConfiguration("rviz_frame"),
        ],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    declared = [(name, "", text) for name, text in arguments.items()]
    declared += [("model", model, "the fruit model")] * harvest
    declared += [
        ("namespace", "", "for the nodes and their topics"),
        ("rviz", "false", "true to open RViz"),
        ("rviz_frame", "camera_color_optical_frame", "RViz's fixed frame"),
    ]
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value=default, description=text)
                for name, default, text in declared
            ),
            OpaqueFunction(function=nodes),
            rviz,
        ]
    )


def _stop_all_on_failure(event: Any, context: Any) -> list[Shutdown]:
    failed = event.returncode and not context.is_shutdown
    return [Shutdown(reason=f"{event.process_name} failed")] if failed else []
