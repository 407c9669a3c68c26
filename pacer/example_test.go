package pacer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/ratepace/ratepace/pacer"
)

// A Pacer serves any protocol whose replies say what is left.
func ExamplePacer() {
	var p pacer.Pacer
	request := pacer.Request{Host: "queue", Path: "/publish", MaxWait: time.Second}

	ticket, err := p.Admit(context.Background(), request)
	if err != nil {
		log.Fatal(err)
	}
	defer ticket.Release()
	// Send the request here, and translate its reply.
	ticket.Done(pacer.OutcomeServed, pacer.Reading{Limits: []pacer.Limit{{
		Name: "publish", Quota: 100, HasRemaining: true, Reset: time.Minute, HasReset: true,
	}}})

	_, err = p.Admit(context.Background(), request)
	if wait, ok := errors.AsType[*pacer.WaitError](err); ok {
		fmt.Println(wait.Limit+":", wait.Reason)
	}
	// Output: publish: budget spent
}

func ExampleStrategy_UnmarshalText() {
	var s pacer.Strategy
	fmt.Println(s.UnmarshalText([]byte("Eager")), s)
	fmt.Println(s.UnmarshalText([]byte("fast")))
	// Output:
	// <nil> eager
	// pacer: unknown strategy "fast": want balanced, even or eager
}
