//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"
)

const droppedInput = "input that the command did not read was dropped"

// mayPutInputBack reports whether the kernel lets the world's account use TIOCSTI.
func (w *world) mayPutInputBack() bool {
	setting, _ := os.ReadFile("/proc/sys/dev/tty/legacy_tiocsti") // before Linux 6.2 it is always allowed
	return w.uid == 0 || string(setting) != "0\n"
}

// awaitInput is a job that ends once its terminal has input, of which it reads none.
const awaitInput = `python3 -c 'import select; select.select([0], [], [])'`

func TestUnreadLinesReachTheShell(t *testing.T) {
	asEach(t, func(w *world) {
		w.namedSession("")
		w.write("job", awaitInput)
		w.write("reader", `read -r line; echo "$line" >got; `+awaitInput)
		for _, shell := range [][]string{{"bash", "--norc", "-i"}, {"dash", "-i"}} {
			c := w.onConsole(append([]string{"PS1=" + outerPrompt, "HISTFILE="}, shell...)...)
			c.expect(outerPrompt)
			for _, line := range []string{
				"cordon -- sh job", "cordon -- sh job | cat", "cordon --session s -- sh job", "cordon --yolo -- sh job",
				"cordon --engine runc -- sh job", "cordon -- sh reader\rfor the command",
			} {
				c.press(line + "\recho one >log\recho two >>log; echo $((6*7))\r")
				if !w.mayPutInputBack() {
					c.expect(droppedInput, outerPrompt)
					continue
				}
				c.expect("42\r\n", outerPrompt)
				w.host("cat log; rm log").prints("one\ntwo\n")
			}
			w.host("cat got; rm got").prints("for the command\n")
		}
	})
}

// Unread input goes back to the user's terminal only as whole lines of plain text that match what was typed.
func TestTypingDuringARun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0) // whom every kernel lets put input back
	w.host("mkfifo go")
	c := w.atPrompt()
	// typeDuring types keys once a script has begun, waits for their echo, and then lets it end.
	typeDuring := func(before, keys, echo, after string) {
		w.write("job", before+"\necho ready; cat go\n"+after)
		c.enter("cordon -- sh job").expect("ready")
		c.press(keys).expect(echo)
		w.host(": >go")
	}
	typeDuring("", "echo $((6*8\x7f7))\recho $((5*", "5*", "")
	c.expect("42\r\n", outerPrompt)
	c.enter("5))").expect("25\r\n", outerPrompt)

	// The command cannot make another line of the user's by reading half of it,
	typeDuring("", "echo touch cut\recho $((6*6))\r", "6*6", "dd bs=1 count=5 of=/dev/null")
	c.expect("36\r\n", outerPrompt)
	// nor by editing it with its terminal's modes,
	typeDuring("stty erase '#'", "toux#ch edited\r", "edited", "")
	c.expect(droppedInput, outerPrompt)
	// nor through what the user's terminal answers to a query.
	typeDuring("", "\x1b]l\rtouch answered\r\x1b\\", "answered\r\n^[\\", "read -r _")
	c.expect(droppedInput, outerPrompt)
	// No line goes back cut short.
	typeDuring("", strings.Repeat("touch many\r", 500), "many", "")
	c.expect(droppedInput)
	c.status(0)
	w.host("ls").prints("go\njob\n")
}

func TestUnreadLineReachesANeighbourThatWaits(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.write("job", awaitInput+"; echo taken; until test -e go; do sleep 0.02; done")
	c := w.atPrompt()
	c.enter(`cordon -- sh job | { read -r _; echo wait""ing; read -r line </dev/tty; echo "got $line"; }`)
	c.enter("early").expect("waiting")
	w.write("go", "")
	c.expect("got early")
	c.status(0)
}

func TestLinesThatCannotGoBackAreReported(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("job", awaitInput)
	c := w.atPrompt()
	// An ordinary user has no TIOCSTI on a terminal that is not the controlling one.
	c.press("setsid -w cordon -- sh job\rtouch lost\r").expect(droppedInput, "TIOCSTI", "</dev/null")
	c.status(0)
	c.press("setsid -w cordon -- true </dev/null\rtouch kept; echo $((6*7))\r").expect("42\r\n")
	w.host("ls").prints("job\nkept\n")
}
