from unbundle.cli import main

main(prog_name="unbundle")
