# Built-in kernels: as text for devices, and compiled per instruction set for the CPU.
