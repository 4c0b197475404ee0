// Linking the library starts no thread, and tensors may outlive `main`.

#include "guest.h"

int main() { return running_threads() == 1 ? guest_train() : 2; }
