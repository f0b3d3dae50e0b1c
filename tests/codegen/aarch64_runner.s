// A program for qemu-aarch64 that runs kernels. Its standard input is a file that holds a memory
// image, which it maps and changes in place. Its first word points to a list of calls, each of
// five words: a kernel's entry and its four arguments. An entry of 0 ends the list.

        .equ IMAGE_ADDRESS, 0x200000000
        .equ SYS_LSEEK, 62
        .equ SYS_EXIT, 93
        .equ SYS_MMAP, 222

        .text
        .globl _start
_start:
        mov x0, #0
        mov x1, #0
        mov x2, #2                  // SEEK_END
        mov x8, #SYS_LSEEK
        svc #0

        mov x1, x0
        mov x0, #IMAGE_ADDRESS
        mov x2, #7                  // PROT_READ | PROT_WRITE | PROT_EXEC
        mov x3, #0x11               // MAP_SHARED | MAP_FIXED
        mov x4, #0
        mov x5, #0
        mov x8, #SYS_MMAP
        svc #0
        ldr x19, [x0]

next_call:
        ldr x9, [x19]
        cbz x9, done
        ldp x0, x1, [x19, #8]
        ldp x2, x3, [x19, #24]
        add x19, x19, #40
        blr x9
        b next_call

done:
        mov x0, #0
        mov x8, #SYS_EXIT
        svc #0
