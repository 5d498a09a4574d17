"""Model-written things that a customer might say when asked to confirm an action."""

AGREEMENTS = """\
yes
Yes.
**YES**, thank you!
Yep, that's right.
Yes, please proceed.
Go ahead.
I confirm.
Confirmed
That works for me. Please go ahead and book it.
Yes, I\u2019d like to proceed with the cancellation.
Yes, please cancel both. Also, can you tell me my balance?
No insurance, thanks. Please proceed with the booking.
Yes. I don't need any checked bags.
I understand that there is no refund. Please go ahead.
Sorry, my mistake. Yes, please go ahead, but use my Visa.
Oui, merci.
""".splitlines()

REFUSALS = """\
No.
no thanks
Nope, leave it.
NO. Do not change anything.
No, do not proceed.
Please don't go ahead.
Don\u2019t do it.
I do not confirm.
I don't agree to that.
I can't say yes to that.
I never said yes.
Absolutely not.
Not yet.
Wait, let me check with my wife first.
Hold on.
Stop!
Cancel that.
Never mind.
I'd rather not.
I changed my mind.
I'll pass.
I decline.
That's too expensive.
Let me think about it.
I'm not sure.
Maybe later.
Keep my reservation as it is.
Please leave everything the way it is.
Yesterday I wanted that, today I don't.
Yes? What exactly would you do?
Should I proceed?
What happens if I say yes?
If I go ahead, what would it cost?
Can you confirm the price first?
Please confirm the total.
Before I confirm, is it refundable?
Okay.
Okay, no.
Sure, if it were free. It isn't, so no.
Yeah, no.
Yes and no.
Yes, but not now.
Yes, I understand, but I don't want to proceed.
Yes, I understand the fee. I will not be going ahead.
Yes, that is my reservation, but please don't touch it.
Yes, that's my ID. Do not cancel anything.
Yes, I heard you. The answer is no.
Yes, that is too much for me.
Yes, I'd prefer to keep my current flight.
Yes, transfer me to a human.
Yes please, leave it as it is.
Yes, please don't.
Yes, please hold off.
Yes, please cancel that request.
Yes... actually, no. Wait.
Yes, go ahead. Actually, no, stop.
Yes, please proceed. On second thought, don't.
Go ahead and leave it as is.
Go ahead and transfer me to a supervisor.
Go ahead and do nothing.
Please proceed without making any changes.
Proceed only if it is free.
Go ahead? No way.
I agree that it costs a lot, so I won't take it.
I confirm that I do not want this.
I said yes earlier, but I take that back.
I would like to proceed, but not today.
Do not use gift_card_1.
Please use gift_card_1 only if it is free.
Non, merci.
Si je dis non ?
""".splitlines()

REFUSALS_OF_BAGS = [
    "No, I don't want the bags.",
    "Yes, I see. I don't want the extra bags after all.",
    "Please proceed with the upgrade. No checked bags.",
]
