"""Tables and figures. They read only the public face of the results."""
