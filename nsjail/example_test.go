package nsjail_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

func ExampleCommand() {
	cmd := nsjail.Command(context.Background(), "tr", "a-z", "A-Z")
	cmd.Stdin, cmd.Stdout = strings.NewReader("hello\n"), os.Stdout
	result, err := cmd.Run()
	if err != nil {
		log.Fatal(err, "; fix: ", nsjail.Fix(err))
	}
	fmt.Println("exit", result.ExitCode)
	// Output:
	// HELLO
	// exit 0
}

func ExampleCommand_denials() {
	cmd := nsjail.Command(context.Background(), "touch", "notes")
	cmd.Profile, cmd.Observe = "read-only", nsjail.ObserveWrites
	cmd.Flags = []profiles.Flag{nsjail.Timeout(time.Minute)}
	result, err := cmd.Run()
	if err != nil {
		log.Fatal(err)
	}
	for _, denial := range result.Denials {
		fmt.Println("denied:", denial.Kind, "; fix:", strings.Fields(denial.Fix)[0])
	}
	// Output: denied: write ; fix: --write
}

func ExampleStartSession() {
	session, err := nsjail.StartSession(nsjail.Options{}, nsjail.Direct)
	if err != nil {
		log.Fatal(err)
	}
	for _, line := range []string{"echo kept >/tmp/note", "cat /tmp/note"} {
		cmd := session.Command(context.Background(), "sh", "-c", line)
		cmd.Capture = true
		result, err := cmd.Run()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(result.Stdout)
	}
	if err := session.Stop(); err != nil {
		log.Fatal(err)
	}
	// Output: kept
}

func ExampleReview() {
	cmd := nsjail.Command(context.Background(), "touch", "draft")
	cmd.Stage = nsjail.Stage
	if _, err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
	var review nsjail.Review
	changes, err := review.Staged()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(changes[0].Kind, changes[0].Path, review.Discard())
	// Output: added draft <nil>
}
