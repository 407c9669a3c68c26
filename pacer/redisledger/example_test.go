package redisledger_test

import (
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/ratepace/ratepace"
	"github.com/ratepace/ratepace/pacer/redisledger"
)

// Every process that runs this spends one budget for each API key.
func Example() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	defer rdb.Close()

	client := ratepace.NewClient(&ratepace.Transport{Ledger: redisledger.New(rdb)})
	resp, err := client.Get("https://api.example.com/refunds")
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
}
