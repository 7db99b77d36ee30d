from support import serving

from fraudops.ledger.store import Ledger


def test_the_examples_are_a_usual_payment_of_nobody_and_leave_no_trace(copied, past):
    with serving(copied) as client:
        paths = client.get("/openapi.json").json()["paths"]
        payment, label = (
            paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
            for path in ("/score", "/labels")
        )
        assert client.post("/score", json=payment).json()["decision"] == "approve"
        assert client.post("/labels", json=label).status_code == 200
        real = client.post("/score", json=payment | {"transaction_id": "real"})
        assert real.json()["decision"] == "approve"
    ledger = Ledger(copied.layout.ledger)
    assert ledger.rows == len(past) + 1
    assert copied.audit("real")["features"]["card_id.count_1h"] == 0
    assert past["amount"].quantile(0.4) < payment["amount"] < past["amount"].quantile(0.6)
    assert payment["time"] == f"{past['time'].max():%Y-%m-%dT%H:%M:%SZ}"
    assert payment["category"] in set(past["category"])
    assert payment["card_id"] not in set(past["card_id"])
    assert {"/lists/add", "/lists/remove", "/lists/show"} <= paths.keys()
