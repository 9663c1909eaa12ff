"""Carry plans out: the scheduler, the phases of an attempt, and their records."""
