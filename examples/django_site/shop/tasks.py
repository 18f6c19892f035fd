import dramatiq


@dramatiq.actor(queue_name="interactive", tags=["mail"])
def reset_password(customer: int) -> None:
    print("mailing", customer)
