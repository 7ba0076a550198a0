package seccomp

// LoadAsInitDoes is set from outside the package, whose own tests cannot import spawn, which imports it.
var LoadAsInitDoes func(Program) error
