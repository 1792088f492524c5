"""Citations attached to content."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from perdure.protocol.values import SPARSE, JsonObject, Text, Wire


class TextSpan(Wire):
    """The characters from `start_index` up to, but not including, `end_index`."""

    type: Literal["text_span"] = "text_span"
    start_index: NonNegativeInt
    end_index: NonNegativeInt

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start_index > self.end_index:
            raise ValueError("start_index is after end_index")
        return self


class Annotation(Wire):
    """A citation. Its regions point into the annotated `content`, or into the cited `source`."""

    type: str = "citation"
    title: Text | None = None
    url: Text | None = None
    file_id: Text | None = None
    tool_name: Text | None = None
    snippet: Text | None = None
    annotated_regions: Annotated[list[TextSpan], SPARSE] = Field(default_factory=list)
    annotated_regions_coordinate_space: Literal["content", "source"] = "content"
    additional_properties: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)


def shifted(annotation: Annotation, by: int) -> Annotation:
    """The annotation once `by` characters stand in front of its content."""
    if annotation.annotated_regions_coordinate_space == "source":
        return annotation
    regions = [
        TextSpan(start_index=span.start_index + by, end_index=span.end_index + by)
        for span in annotation.annotated_regions
    ]
    return annotation.model_copy(update={"annotated_regions": regions})
