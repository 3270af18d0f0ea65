"""Multi-label few-shot tagging with LaD-ProtoNet (Liang, Phan and Benetos, "Learning from Taxonomy")."""
