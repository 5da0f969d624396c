from fcmseg.cli.main import run

run()
