from agentcompass.cli import main

main(prog_name="agentcompass")
