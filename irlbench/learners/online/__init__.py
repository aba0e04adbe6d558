"""What the learners that maximise their reward share: a memory, times a rule for choosing.

Arrays here end in an axis of lanes, one for each value of θ and the settings that is tried at once.
What is the same in all lanes has a last axis of length 1.
"""
