const char* bottom(void) { return VERSION; }
