//go:build e2e

package main

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// arena holds what a call's arguments point to. It does not move, and no memory can be read right after it.
type arena struct {
	memory []byte
	used   int
}

const arenaSize = 1 << 20

func newArena() *arena {
	memory := must(unix.Mmap(-1, 0, 2*arenaSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	check(unix.Mprotect(memory[arenaSize:], unix.PROT_NONE))
	memory[arenaSize-1] = 'x' // a string that does not end
	return &arena{memory: memory}
}

func (a *arena) reset() { a.used = 0 }

func (a *arena) put(data []byte) uintptr {
	address := uintptr(unsafe.Pointer(&a.memory[a.used]))
	a.used += copy(a.memory[a.used:], data)
	return address
}

func (a *arena) unmapped() uintptr { return uintptr(unsafe.Pointer(&a.memory[arenaSize])) }
