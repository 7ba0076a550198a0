module example.test/client

go 1.26.0
