"""Label files in JSON, checked against a schema."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from orchard_perception.records.errors import InputError, one_line
from orchard_perception.records.limits import check_file_size

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


Schema = TypeVar("Schema", bound=Entry)


def read_json(path: Path, schema: type[Schema], kind: str) -> Schema:
    try:
        check_file_size(path)
        return schema.model_validate_json(path.read_text("utf-8-sig"))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(f"{path}: {place}: {first['msg']}; give a {kind} file") from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path} ({one_line(error)}); give a {kind} file") from None


def find_image(labels: Path, name: str) -> Path:
    """The image that a label file names: at that path, beside it, or in a usual folder nearby."""
    given = Path(name.replace("\\", "/"))
    folders = labels.parent, *(labels.parent.parent / each for each in ("images", "JPEGImages"))
    for file in (labels.parent / given, *(folder / given.name for folder in folders)):
        if file.is_file():
            return file
    raise InputError(
        f"{labels} names the image '{name}', which is missing; put it beside that file"
    )
