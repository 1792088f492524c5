from perdure.cli import app

app(prog_name="perdure")
