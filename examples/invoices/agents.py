"""An agent that extracts the fields of an invoice, and looks its supplier up with a tool."""

from datetime import date

from pydantic import BaseModel, Field

from perdure import Agent, tool

SUPPLIERS = {"Alder Paper": "S-101", "Brightwater Coffee": "S-102", "Nordvik Frakt": "S-103"}


class Invoice(BaseModel):
    """Each field becomes a column of the results."""

    number: str
    supplier_id: str | None = Field(description="From find_supplier, or null if there is none.")
    due: date | None
    total: float = Field(description="With tax. A credit note's total is negative.")
    currency: str = Field(description="The ISO 4217 code, such as EUR.")


@tool(retry_safe=True)
def find_supplier(name: str) -> str:
    """Return our id for the supplier with this name."""
    for known, id in SUPPLIERS.items():
        if known.casefold() in name.casefold():
            return id
    return "There is no such supplier."


extract = Agent(
    "extract",
    model="openai:gpt-5.4-mini",
    instructions="Extract the fields of the attached invoice. Look its supplier up first.",
    tools=[find_supplier],
    default_options={"response_format": Invoice},
    limits={"max_steps": 5},
)
