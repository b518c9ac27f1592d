const char* middle(void);

static const struct {
  void* get_api;
  const char* (*get_version)(void);
} base = {0, middle};

const void* OrtGetApiBase(void) { return &base; }
