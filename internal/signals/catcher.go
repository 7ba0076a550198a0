package signals

import (
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
)

// passedOn are the signals that a command gets in place of the process that stands for it.
var passedOn = []syscall.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGABRT, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH,
}

// Catcher catches the signals that are passed on to a command. Until Start they have their default action, and so end
// or stop this process as they would the command. What the caller ignores, as nohup does, stays so.
//
// Asking package os/signal for them starts three threads, so its user chooses a moment at which nothing waits for that.
type Catcher struct {
	C chan os.Signal
	// handlers are the Go runtime's, which would ignore SIGUSR1 and answer SIGQUIT with a stack trace.
	handlers          map[syscall.Signal]action
	prepared, started sync.Once
}

// ahead is the Catcher that nobody has asked for yet.
var ahead atomic.Pointer[Catcher]

// PrepareAhead makes the Catcher that the next NewCatcher returns, and does most of its Start in the background.
func PrepareAhead() {
	c := NewCatcher()
	go c.prepare()
	ahead.Store(c)
}

// NewCatcher gives the signals their default action. Stop must follow.
func NewCatcher() *Catcher {
	if c := ahead.Swap(nil); c != nil {
		return c
	}
	c := &Catcher{C: make(chan os.Signal, 32), handlers: map[syscall.Signal]action{}}
	for _, s := range passedOn {
		c.removeHandler(s)
	}
	return c
}

// removing keeps one Catcher from saving the default action that another has just put in a handler's place.
var removing sync.Mutex

func (c *Catcher) removeHandler(s syscall.Signal) {
	removing.Lock()
	defer removing.Unlock()
	if swap(s, nil).handler > ignored {
		c.handlers[s] = swap(s, &action{})
	}
}

func (c *Catcher) prepare() {
	c.prepared.Do(func() {
		for _, s := range passedOn {
			if !signal.Ignored(s) {
				signal.Notify(c.C, s)
				// The runtime takes most handlers to be in place already, but adds those for SIGTSTP and SIGCONT now.
				c.removeHandler(s)
			}
		}
	})
}

// Start sends the signals to C from now on.
func (c *Catcher) Start() {
	c.started.Do(func() {
		c.prepare()
		for s, handler := range c.handlers {
			swap(s, &handler)
		}
	})
}

// Stop gives the signals back to the runtime.
func (c *Catcher) Stop() {
	c.Start()
	go signal.Stop(c.C) // a program that exits now need not wait for that
}
