// What the cases leave undeclared.
#include <cstdlib>
void warn(const char *);
void kernel();
#ifdef DEVICE_HIP
#define cudaError_t hipError_t
#define cudaSuccess hipSuccess
int cudaMemset(void *, int, size_t);
#endif
