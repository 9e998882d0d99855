"""Each model's settings, and the file that each came from."""

from reble_engine.config import Config
from reble_engine.config.secrets import hide_within
from reble_engine.contract.errors import raise_problems
from reble_engine.contract.requests import DescribeRequest
from reble_engine.contract.results import DescribeData, ModelDescription, Setting
from reble_engine.project import Model
from reble_engine.session.session import Session


def describe(session: Session, request: DescribeRequest) -> DescribeData:
    project = session.offline_project()
    raise_problems(project.problems)
    models = (
        sorted({**project.models, **project.inline}.values(), key=lambda it: it.key)
        if request.model is None
        else [project.find(request.model, inline=True)]
    )
    return DescribeData(tuple(_description(model, session.config) for model in models))


def _description(model: Model, config: Config) -> ModelDescription:
    settings = {
        name: Setting(hide_within(setting.value, config.secrets), setting.source)
        for name, setting in model.settings.items()
    }
    definition = model.definition
    return ModelDescription(
        model.name, settings, definition.path, definition.language.value, definition.inputs
    )
