package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// showProgress draws a bar, and times the run, until stop is called.
func showProgress(out io.Writer, total int, a *api) (stop func()) {
	every, end := time.Second, "\n"
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		every, end = 50*time.Millisecond, "\r"
	}
	start := time.Now()
	draw := func(end string) {
		const width = 30
		done, refusals, _ := a.counts()
		fmt.Fprintf(out, "%-8s [%-*s] %3d/%d done, %3d refused, %4.1fs%s",
			a.client, width, strings.Repeat("#", width*done/total), done, total, refusals, time.Since(start).Seconds(), end)
	}
	finished := make(chan struct{})
	go func() {
		for tick := time.Tick(every); ; {
			select {
			case <-tick:
				draw(end)
			case <-finished:
				return
			}
		}
	}()
	return func() {
		a.took = time.Since(start)
		finished <- struct{}{}
		draw("\n")
	}
}

func printTable(out io.Writer, total int, plain, paced *api) {
	const row = "%-10s %10v %10v\n"
	plainDone, plainRefusals, plainDuplicates := plain.counts()
	pacedDone, pacedRefusals, pacedDuplicates := paced.counts()
	fmt.Fprintf(out, "\n"+row, "", plain.client, paced.client)
	fmt.Fprintf(out, row, "done", plainDone, pacedDone)
	fmt.Fprintf(out, row, "failed", total-plainDone, total-pacedDone)
	fmt.Fprintf(out, row, "429s", plainRefusals, pacedRefusals)
	fmt.Fprintf(out, row, "duplicates", plainDuplicates, pacedDuplicates)
	fmt.Fprintf(out, row, "time", plain.took.Round(10*time.Millisecond), paced.took.Round(10*time.Millisecond))
}
