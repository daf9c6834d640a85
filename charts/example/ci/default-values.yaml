# The defaults alone.
{}
