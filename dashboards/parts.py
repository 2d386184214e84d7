"""What the dashboards have in common: variables, queries and kinds of panel."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = timeseries.Panel | stat.Panel | bargauge.Panel | table.Panel
P = TypeVar("P", timeseries.Panel, stat.Panel, bargauge.Panel, table.Panel)

TAG = "evalplane"
SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
ROW_HEIGHT = 10
"""Two rows of panels fill a screen."""


class Query(NamedTuple):
    expr: str
    legend: str = ""


class Filter(NamedTuple):
    """A variable that picks among a label's values."""

    label: str
    several: bool = True

    @property
    def matcher(self) -> str:
        return f'{self.label}{"=~" if self.several else "="}"${self.label}"'


def select(name: str, filters: Sequence[Filter], *matchers: str) -> str:
    inner = ", ".join([*(each.matcher for each in filters), *matchers])
    return f"evalplane_{name}{{{inner}}}" if inner else f"evalplane_{name}"


def by(labels: str, expr: str) -> str:
    """Without the labels of the operator's pod, so that a line goes on across a restart."""
    return f"max by ({labels}) ({expr})"


def board(
    name: str, about: str, since: str, source: str, filters: Sequence[Filter], *rows: Sequence[Panel]
) -> dashboard.Dashboard:
    """The variables take their values from the series `source`, each within those before it."""
    others = dashboard.DashboardLink(TAG).type(model.DashboardLinkType.DASHBOARDS).tags([TAG]).keep_time(True)
    # The builder would hide the links in a menu.
    others.build().placement = None  # type: ignore[assignment]
    built = (
        dashboard.Dashboard(f"evalplane / {name}")
        .uid(f"evalplane-{name.lower()}")
        .description(about)
        .tags([TAG])
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )
    for index, each in enumerate(filters):
        built.with_variable(_variable(each, select(source, filters[:index])))
    for number, (panel, beside) in enumerate(((panel, len(row)) for row in rows for panel in row), 1):
        built.with_panel(panel.id(number).span(24 // beside).height(ROW_HEIGHT))
    return built


def _variable(each: Filter, within: str) -> dashboard.QueryVariable:
    variable = (
        dashboard.QueryVariable(each.label)
        .label(each.label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({within}, {each.label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )
    if each.several:
        # Unlike a list of the values, this also matches an absent label, such as the suite of a run that has none.
        everything = model.VariableOption(selected=True, text="All", value="$__all")
        variable.multi(True).include_all(True).all_value(".*").current(everything)
    return variable


def trend(title: str, about: str, unit: str, *queries: Query) -> timeseries.Panel:
    """A value holds until the next result, so lines are steps."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    return (
        _panel(timeseries.Panel(), title, about, [_target(each).range() for each in queries])
        .unit(unit)
        .line_interpolation(style.LineInterpolation.STEP_AFTER)
        .line_width(2)
        .span_nulls(False)
        .legend(legend.placement(style.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING))
    )


def tiles(title: str, about: str, query: Query) -> stat.Panel:
    return (
        _panel(stat.Panel(), title, about, [_target(query).instant()])
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .text_mode(style.BigValueTextMode.VALUE_AND_NAME)
        .color_mode(style.BigValueColorMode.BACKGROUND)
        .graph_mode(style.BigValueGraphMode.NONE)
    )


def bars(title: str, about: str, unit: str, query: Query) -> bargauge.Panel:
    return (
        _panel(bargauge.Panel(), title, about, [_target(query).instant()])
        .unit(unit)
        .min(0)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(style.VizOrientation.HORIZONTAL)
        .display_mode(style.BarGaugeDisplayMode.BASIC)
        # A lone bar has no name unless it is given one, and a legend does not count.
        .display_name(re.sub(r"{{(\w+)}}", r"${__field.labels.\1}", query.legend))
    )


def listing(title: str, about: str, expr: str, columns: Mapping[str, str]) -> table.Panel:
    """`columns` gives a heading to each label that is shown, and to Value if that is."""
    organize = {
        "excludeByName": {name: True for name in ("Time", "Value") if name not in columns},
        "indexByName": {name: index for index, name in enumerate(columns)},
        "renameByName": dict(columns),
    }
    target = _target(Query(expr)).instant().format(PromQueryFormat.TABLE)
    return _panel(table.Panel(), title, about, [target]).with_transformation(
        model.DataTransformerConfig(id_val="organize", options=organize)
    )


def colours(lowest: str, *steps: tuple[float, str]) -> dashboard.ThresholdsConfig:
    every = [model.Threshold(value, colour) for value, colour in ((None, lowest), *steps)]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(every)


def options(values: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in values.items()]


def dashed(colour: str) -> list[model.DynamicConfigValue]:
    line = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}, "custom.lineWidth": 1}
    return options(line | {"color": {"mode": "fixed", "fixedColor": colour}})


def _target(query: Query) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(query.expr).legend_format(query.legend)


def _panel(panel: P, title: str, about: str, targets: Sequence[prometheus.Dataquery]) -> P:
    for letter, target in zip(ascii_uppercase, targets, strict=False):
        panel.with_target(target.ref_id(letter))
    return panel.title(title).description(about).datasource(SOURCE)
