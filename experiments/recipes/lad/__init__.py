"""What the commands of LaD-ProtoNet do."""
