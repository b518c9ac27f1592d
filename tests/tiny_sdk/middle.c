const char* bottom(void);
const char* middle(void) { return bottom(); }
