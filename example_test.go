package ratepace_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/pacer"
)

// exampleAPI reports the given count on every reply.
func exampleAPI(remaining int) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("RateLimit-Policy", `"refunds";q=100;w=60`)
		w.Header().Set("RateLimit", fmt.Sprintf(`"refunds";r=%d;t=40`, remaining))
	}))
}

func ExampleNewClient() {
	api := exampleAPI(99)
	defer api.Close()

	client := ratepace.NewClient(nil)
	resp, err := client.Get(api.URL + "/refunds")
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status)
	// Output: 200 OK
}

func ExampleTransport_Budgets() {
	api := exampleAPI(99)
	defer api.Close()

	transport := &ratepace.Transport{Strategy: pacer.Even}
	client := &http.Client{Transport: transport}
	if resp, err := client.Get(api.URL); err == nil {
		resp.Body.Close()
	}
	for _, b := range transport.Budgets() {
		fmt.Printf("%s: %v of %v left\n", b.Name, b.Remaining, b.Quota)
	}
	// Output: refunds: 99 of 100 left
}

func ExampleTransport_Estimate() {
	api := exampleAPI(99)
	defer api.Close()

	transport := new(ratepace.Transport)
	req, _ := http.NewRequest(http.MethodGet, api.URL, nil)
	if resp, err := ratepace.NewClient(transport).Do(req); err == nil {
		resp.Body.Close()
	}
	if takes, known := transport.Estimate(req, 1000); known {
		fmt.Println(takes.Round(time.Minute))
	}
	// Output: 10m0s
}

// A negative MaxWait turns a wait into an error, for a caller that would rather
// reschedule.
func ExampleWithHints() {
	api := exampleAPI(0)
	defer api.Close()

	client := ratepace.NewClient(nil)
	ctx := ratepace.WithHints(context.Background(), ratepace.Hints{MaxWait: -1})
	for range 2 {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, api.URL, nil)
		resp, err := client.Do(req)
		if wait, ok := errors.AsType[*ratepace.WaitError](err); ok {
			fmt.Printf("%s: %s, back in %v\n", wait.Limit, wait.Reason, time.Until(wait.Until).Round(10*time.Second))
		} else if err == nil {
			fmt.Println(resp.Status)
			resp.Body.Close()
		}
	}
	// Output:
	// 200 OK
	// refunds: budget spent, back in 40s
}
